"""What every link has, whatever its protocol: connections, held traffic, and the rules that are on."""
