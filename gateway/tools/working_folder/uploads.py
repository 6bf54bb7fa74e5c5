"""Makes a file that was saved for an agent last no longer than the turn that brought it.

The turn holds an empty blob that is named after the file. Whatever erases the turn deletes that blob, and the file goes
at the next sweep.
"""

from pathlib import Path

from sqlalchemy import select

from channels.files import File
from config.schema.root import Settings
from gateway.store.blobs import Blobs
from gateway.store.database import Database
from gateway.store.tables import blobs as blob_table
from gateway.tasks import in_thread
from gateway.tools.working_folder.files import delete_uploads, save_upload, upload_id, upload_ids

_MARK = "saved/"


async def save_for_turn(blobs: Blobs, job_id: int, folder: Path, file: File) -> str:
    """Gives its path from the folder. Raises `OSError`."""
    await blobs.save_as(job_id, _MARK + upload_id(file), b"")
    return await in_thread(save_upload, folder, file)


async def sweep_uploads(database: Database, settings: Settings) -> list[Path]:
    """Deletes those that are old, or whose turns are gone. Gives the folders in which it could not."""
    marked = select(blob_table.c.hash).where(blob_table.c.hash.startswith(_MARK))
    failed = []
    for folder in {agent.cwd for agent in settings.agents.values() if agent.cwd}:
        try:
            # The files are listed first, so that one which arrives meanwhile is not taken for one without a turn.
            if saved := await in_thread(upload_ids, folder):
                marks = await database.run(lambda db: db.scalars(marked).all(), slow=True)
                await in_thread(delete_uploads, folder, saved - {mark.removeprefix(_MARK) for mark in marks})
        except OSError:
            failed.append(folder)
    return failed
