"""Reads a ZIP archive or a mail with the files in it, which share the limits of one file."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile, ZipInfo

from channels.files import File
from config.language import tr
from gateway.readers import mail
from gateway.readers.excerpt import excerpt, left_out
from gateway.readers.formats import MAX_UNPACKED_BYTES, module_for, read_with
from gateway.readers.images import MAX_IMAGES
from gateway.readers.kinds import UNKNOWN, ZIP, kind_of
from gateway.readers.reading import Reading, ReadRequest, Unreadable, locked
from gateway.readers.text import decoded

MAX_FILES = 200
MAX_DEPTH = 3
MAX_NOTES = 10
"""More would flood the chat. The model still finds each of the others under its file's name."""
MAX_NAME_CHARS = 120
_ENCRYPTED = 0x1
_UTF_8_NAME = 0x800


def read(request: ReadRequest) -> Reading:
    bundle = _Bundle(request)
    bundle.add_all(request.file, 1)
    reading = excerpt(request, [("\n".join(bundle.lines), tr("up to {file}", file=bundle.last_name))])
    notes = (*bundle.notes[:MAX_NOTES], *reading.notes)
    if len(bundle.notes) > MAX_NOTES:
        notes += (tr("More files in {name} were not read in full.", name=request.file.name),)
    return Reading(reading.text, tuple(bundle.images), notes + left_out(request, file=bundle.unread))


class _Bundle:
    def __init__(self, request: ReadRequest) -> None:
        self._request = request
        self._room = request.max_chars
        self._files_left = MAX_FILES
        self._bytes_left = MAX_UNPACKED_BYTES
        self.lines: list[str] = []
        self.images: list[File] = []
        self.notes: list[str] = []
        self.last_name = request.file.name
        self.unread = 0

    def add_all(self, container: File, depth: int) -> None:
        for item in self._members(container) if container.media_type == ZIP else mail.contents(container):
            if isinstance(item, str):
                self._write(item)
            elif isinstance(item, Unreadable):
                self._note(item.args[0])
            elif self._is_full():
                self.unread += 1
            else:
                self._add(File(_shown(item.name), item.content, kind_of(item.content)), depth)

    def _is_full(self) -> bool:
        return self._room <= 0 or self._files_left <= 0

    def _write(self, text: str) -> None:
        self.lines.append(text)
        self._room -= len(text) + 1

    def _note(self, note: str) -> None:
        self.notes.append(note)
        if len(self.notes) > MAX_NOTES:
            self._write(f"[{note}]")

    def _add(self, file: File, depth: int) -> None:
        self._files_left -= 1
        self.last_name = file.name
        self._write(f"[File: {file.name}]")
        request = replace(self._request, file=file, max_chars=max(0, self._room), images_before=len(self.images))
        try:
            module = module_for(file)
            if not file.content:
                self._write("It is empty.")
            elif module == "bundle" and depth < MAX_DEPTH:
                self.add_all(file, depth + 1)
            elif module == "bundle" or (module == "images" and not self._takes_image()):
                self.unread += 1
                self._write("It was left out.")
            else:
                self._add_reading(read_with(module, request))
        except Unreadable as error:
            self._note(error.args[0])
        except Exception:
            # Parsers raise errors of every type on bad input, and the other files are still worth reading.
            self._note(tr("{name} could not be read: it seems to be damaged.", name=file.name))

    def _takes_image(self) -> bool:
        return self._request.takes_images and len(self.images) < MAX_IMAGES

    def _add_reading(self, reading: Reading) -> None:
        if reading.text:
            self._write(reading.text)
        for image in reading.images:
            if self._takes_image():
                self.images.append(image)
                self._write(f"[See image {len(self.images)}.]")
            else:
                self.unread += 1
        for note in reading.notes:
            self._note(note)

    def _members(self, file: File) -> Iterator[File]:
        with ZipFile(BytesIO(file.content)) as archive:
            members = [each for each in archive.infolist() if not (each.is_dir() or _is_litter(each))]
            if members and all(member.flag_bits & _ENCRYPTED for member in members):
                raise locked(file.name)
            for member in members:
                if self._is_full() or member.file_size > self._bytes_left:
                    self.unread += 1
                    continue
                self._bytes_left -= member.file_size
                name = _shown(_name_of(member))
                try:
                    # Without a size, all that the member inflates to would be held, whatever size it declares.
                    content = archive.open(member).read(member.file_size)
                except Exception:
                    damaged = tr("{name} could not be read: it seems to be damaged.", name=name)
                    self._note(locked(name).args[0] if member.flag_bits & _ENCRYPTED else damaged)
                    self._files_left -= 1
                else:
                    yield File(name, content, UNKNOWN)


def _is_litter(member: ZipInfo) -> bool:
    """macOS adds these to an archive, and does not show them."""
    return member.filename.startswith("__MACOSX/") or member.filename.endswith(".DS_Store")


def _name_of(member: ZipInfo) -> str:
    """Windows writes names in the encoding of its language, which the archive does not state."""
    return member.filename if member.flag_bits & _UTF_8_NAME else decoded(member.orig_filename.encode("cp437"))


def _shown(name: str) -> str:
    return " ".join(name.split())[-MAX_NAME_CHARS:] or "unnamed"
