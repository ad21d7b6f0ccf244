"""The `smallobj` command. Each file is a thin call of one function in `smallobj.workflows`."""
