"""The generated package against the stand-in driver, down to the C ABI."""
