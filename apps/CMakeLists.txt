comm_add_parts()
