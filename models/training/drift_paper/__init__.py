"""The methods of "Concept Drift Mitigation in Low-Cost Air Quality Monitoring Networks". The daemon uses none."""
