"""What each kind of fault does, one file each."""
