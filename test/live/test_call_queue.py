import asyncio

from whynot.live.call_queue import CallQueue


def test_run_pending_calls_after_timeout_skips_cancelled_call():
    calls, executed_names = CallQueue(lambda: None), []

    async def submit_calls():
        calls.submit_call(lambda: executed_names.append("expired")).cancel()
        future = calls.submit_call(lambda: executed_names.append("current"))
        await asyncio.sleep(0)
        calls.run_pending_calls()
        await future

    asyncio.run(submit_calls())
    assert executed_names == ["current"]
