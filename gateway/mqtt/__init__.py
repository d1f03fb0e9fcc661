"""Publishing: the outbox, the connection to the broker, and Home Assistant's discovery."""
