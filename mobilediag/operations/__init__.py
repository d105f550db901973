"""The operations behind the commands, a package or file each."""
