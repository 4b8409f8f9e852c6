"""What every command needs: diagnostics, reading and writing files, libclang, the cache."""
