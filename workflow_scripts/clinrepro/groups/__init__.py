"""The groups that turn codes into conditions. Each kind is a module with `build(job)`."""
