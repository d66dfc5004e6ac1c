"""Worker processes are reused, whatever a custom model imports."""

from threading import Event
from types import SimpleNamespace

from bench.execution import processes


def test_process_is_reused_after_a_call_imports_keras(monkeypatch):
    monkeypatch.setattr(processes, "_processes", [])
    context = SimpleNamespace(cancelled=Event())
    with processes.acquire_process(context) as first:
        first.call(exec, "import sys; sys.modules['keras'] = sys", {})
    with processes.acquire_process(context) as second:
        pass
    for process in {first, second}:
        process.close()
    assert first.has_keras
    assert second is first
