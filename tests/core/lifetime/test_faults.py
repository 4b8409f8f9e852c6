"""A fault of the GPU is reported once, and work that was queued before exit finishes."""

import pytest

START = """
    import atexit, asyncio, sys, numpy as np
    atexit.register(print, "handler")
    from standin.install import install
    model = install()
    import cu
    from cu._core.lifetime.release import poll
    ctx = cu.Ctx(0)
    stream, data = ctx.stream_create(), ctx.zeros(4, np.uint8, managed=True)
    model.is_held = True
    data.zero(stream=stream)
"""
FAULT = """
    model.resume()
    model.sticky = cu.Result.ERROR_ILLEGAL_ADDRESS
"""


@pytest.mark.parametrize(
    "call",
    [
        "stream.synchronize()",
        "ctx.synchronize()",
        "data.to_host()",
        "data.numpy()",
        "asyncio.run(asyncio.wait_for(stream, 9))",
        "ctx.empty(99999, np.uint8)",
        "ctx.trim()",
        "ctx.close()",
    ],
)
def test_a_fault_is_raised_once_even_if_a_release_met_it_first(python, call):
    run = python(
        START
        + """
    ctx.memset_d8_async(ctx.mem_alloc(4), 0, stream=stream)
    """
        + FAULT
        + f"""
    stream._resource.stream.has_passed(stream._resource.stream.open)
    poll()
    try:
        {call}
    except cu.IllegalAddressError:
        print("raised")
    ctx.close()
    """
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, "raised\nhandler\n", "")


def test_a_fault_that_nothing_raised_fails_the_exit(python):
    run = python(START + FAULT)
    assert (run.returncode, run.stdout) == (1, "handler\n")
    assert run.stderr.count("IllegalAddressError") == 1
    assert "Traceback" not in run.stderr


def test_queued_work_finishes_at_exit(python):
    run = python(START + """
    stream.launch_host_func(lambda: print("done"))
    """)
    assert (run.returncode, run.stdout, run.stderr) == (0, "done\nhandler\n", "")


def test_an_interrupt_ends_the_wait_at_exit(python):
    run = python(START + """
    import signal, threading
    signal.signal(signal.SIGINT, signal.default_int_handler)
    (stuck := model.stuck()).__enter__()

    def handler(name, arguments):
        if name == "cuEventQuery" and threading.current_thread() is threading.main_thread():
            model.wire.handler = model
            model.wire.signal_after_call(signal.SIGINT)
        return model(name, arguments)

    model.wire.handler = handler
    """)
    assert (run.returncode, run.stdout, run.stderr) == (130, "handler\n", "")


def test_a_program_that_an_interrupt_has_ended_does_not_wait(python):
    run = python(START + """
    (stuck := model.stuck()).__enter__()
    raise KeyboardInterrupt
    """)
    assert run.stdout == "handler\n"
    assert run.stderr.endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize("status", [0, 1])
@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_a_worker_finishes_its_work_and_fails_on_a_fault(
    python, tmp_path, method, status
):
    (tmp_path / "worker.py").write_text(
        "def work():\n"
        "    from standin.install import install\n"
        "    install().is_held = True\n"
        "    import cu\n"
        "    stream = cu.Ctx(0).stream_create()\n"
        "    stream.launch_host_func(lambda: print('done', flush=True))\n"
        + "    install().resume(); install().sticky = 700\n" * status
    )
    run = python(f"""
    import multiprocessing, sys
    sys.path.append({str(tmp_path)!r})
    from worker import work
    process = multiprocessing.get_context({method!r}).Process(target=work)
    process.start()
    process.join()
    print(process.exitcode)
    """)
    assert run.stdout == f"done\n{status}\n"
    assert len(run.stderr.splitlines()) == run.stderr.count("IllegalAddress") == status
