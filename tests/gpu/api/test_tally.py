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
