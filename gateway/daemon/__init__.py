"""`aqgate run`: one asyncio loop for the transports, and one worker thread for the core and the store."""
