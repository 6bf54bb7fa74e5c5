from gateway.store.connections import Account, Connections
from gateway.store.sealing import Sealer

ACCOUNT = Account("slack:U1", "U7", "tracker")


async def test_a_code_that_is_given_again_has_the_same_answer_and_no_effect(store_url, connect):
    store = Connections(await connect(store_url), lambda: Sealer(None))
    code = await store.hold(await store.sign_in(await store.begin(ACCOUNT, "/")), "address", "first")
    assert await store.confirm("slack:U1", "U7", code) == "tracker"
    await store.replace_tokens(ACCOUNT, "first", "refreshed")
    assert (await store.confirm("slack:U1", "U7", code), await store.tokens(ACCOUNT)) == ("tracker", "refreshed")
    assert await store.confirm("slack:U1", "U8", code) is None
    await store.replace_tokens(ACCOUNT, "refreshed", None)
    assert (await store.confirm("slack:U1", "U7", code), await store.tokens(ACCOUNT)) == (None, None)
