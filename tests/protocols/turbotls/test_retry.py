from unittest.mock import Mock

from protocols.turbotls.retry import Refused, Retry


def test_a_retry_keeps_the_callbacks_that_are_owed_and_pauses_once():
    application, old, new, sent = Mock(), Mock(), Mock(), []
    retry = Retry(application, reconnect=Mock())
    retry.connection_made(old)
    retry.write(b"left", lambda: sent.append("left"))
    old.write.call_args.args[1]()
    retry.write(b"queued", lambda: sent.append("queued"))
    retry.pause_writing()
    retry.connection_lost(Refused())
    retry.connection_made(new)
    data, on_send = new.write.call_args.args
    on_send()
    assert (data, sent) == (b"leftqueued", ["left", "queued"])
    assert application.pause_writing.call_count == application.resume_writing.call_count == 1
