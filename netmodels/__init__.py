"""What lies between hosts: links, queues, faults and middleboxes. None of it needs simpy."""
