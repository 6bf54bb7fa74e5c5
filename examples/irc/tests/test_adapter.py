import pytest

from draftwire.channels import BadAddress, Content, Forbidden, Route, Unavailable
from draftwire.testing import ChannelContract


class TestIrc(ChannelContract):
    async def test_text_never_becomes_a_command(self, bot, peer):
        route = bot.channel.route_to("#test", "")
        text = "a\r\nPART #test\nb\rQUIT :bye\n\x01ACTION waves\x01\n!op User3"
        await bot.channel.send(route, Content(text, text), "nonce1")
        await bot.channel.send(route, Content("end", "end"), "nonce2")
        await bot.until(lambda: "PRIVMSG #test :end" in peer.lines, "the last line")
        said = ["a", "PART #test", "b QUIT :bye", " ACTION waves", " !op User3", "end"]
        assert [line.rstrip() for line in peer.lines] == ["JOIN :#test", *(f"PRIVMSG #test :{text}" for text in said)]

    @pytest.mark.parametrize("chat", ["#a,#b", "#a b", "#test\r\nQUIT", "$*.org", ""])
    async def test_an_address_names_one_chat(self, bot, chat):
        with pytest.raises(BadAddress):
            bot.channel.route_to(chat, "")

    async def test_a_person_who_has_left_cannot_be_written_to(self, bot):
        with pytest.raises(Forbidden, match="nobody"):
            await bot.channel.send(Route("nobody!~n@127.0.0.1", private=True), Content("hi", "hi"), "nonce")

    async def test_a_nick_that_is_taken_is_waited_for(self, bot):
        second = type(bot.channel)("second", bot.channel.settings)
        with pytest.raises(Unavailable, match="nick Bot"):
            await second.listen(bot, {})
