"""Home Assistant's MQTT discovery: a device for each node, and one for the gateway."""
