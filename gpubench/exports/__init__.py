"""`gpubench export`: a saved run in forms that other tools take. Nothing in it is executed."""
