"""What the cases use to boot a guest, drive profd in it and read its recordings."""
