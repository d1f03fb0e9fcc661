"""Links that carry a node's bytes: serial, BLE, MQTT and HTTP. Each feeds a Port."""
