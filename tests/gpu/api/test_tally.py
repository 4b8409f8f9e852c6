def test_only_calls_that_succeed_are_counted(python, standin, tmp_path):
    program = """
        import pytest
        from gpu.api import tally
        from standin.install import install

        import cu

        install()
        tally.start()
        with pytest.raises(cu.InvalidDeviceError):
            cu.device_get(99)
        cu.device_get_count()
        cu.Device.from_handle(0).get_name()
        print(tally.report())
    """
    result = python(program, CU_TEST_TALLY=str(tmp_path / "tally"))
    assert result.stdout.startswith("2 of "), result.stderr
    assert (tmp_path / "tally").read_text() == "cuDeviceGetCount\ncuDeviceGetName\n"
    assert "cuDeviceGet" in result.stdout.split()


def test_calls_by_ctypes_work_and_are_counted(python, standin, tmp_path):
    program = """
        from gpu.api import tally
        from standin.install import install

        import cu

        install()
        tally.start()
        with cu.Ctx(0) as ctx:
            assert ctx.zeros(1, "int8").to_host()[0] == 0
    """
    result = python(program, CU_TEST_TALLY=str(tmp_path / "tally"))
    assert result.stderr == ""
    assert "cuDevicePrimaryCtxRetain" in (tmp_path / "tally").read_text().split()
