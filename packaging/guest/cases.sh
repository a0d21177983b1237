bash -i
