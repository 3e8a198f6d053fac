import threading
from unittest import mock

from nodeyard.util import singleflight
from nodeyard.util.singleflight import Batcher


def test_only_look_ups_that_overlap_wait_for_more():
    calls, found, threads = [], {}, []

    def look_up(key):
        found[key] = batcher.get(key)

    def start(key):
        threads.append(threading.Thread(target=look_up, args=(key,)))
        threads[-1].start()

    def read(keys):
        calls.append(keys)
        if keys == ["first"]:
            start("second")
            assert is_pausing.wait(10)
        return {key: key.upper() for key in keys}

    def pause(_seconds):
        if not is_pausing.is_set():
            start("third")
            while len(batcher._open[0]) < 2:
                threads[-1].join(0.001)
            is_pausing.set()

    batcher, is_pausing = Batcher(read, 10, pause=60), threading.Event()
    with mock.patch.object(singleflight, "time", monotonic=lambda: 1, sleep=mock.Mock(side_effect=pause)) as time:
        for key in ("lone", "first"):
            look_up(key)
        for thread in threads:
            thread.join()
        assert time.sleep.call_count == 1
        for key in ("straggler", "later"):
            look_up(key)
        assert time.sleep.call_count == 2
    assert calls == [["lone"], ["first"], ["second", "third"], ["straggler"], ["later"]]
    assert found == {key: key.upper() for keys in calls for key in keys}
