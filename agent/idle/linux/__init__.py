"""What Linux shows of the owner to a service, outside any desktop."""
