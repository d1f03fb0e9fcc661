"""What the settings say to the core."""

from collections.abc import Mapping, Sequence

from firmware_bridge.sensors import PmSensor
from firmware_bridge.transports.port import Port
from gateway.config.settings import NodeSettings, Settings
from models.deployment import NodeProfile
from models.switch import SwitchRules


def profiles(settings: Settings) -> dict[str, NodeProfile]:
    return {
        name: NodeProfile(
            site=node.site,
            pm_sensor=node.sensor or next(filter(None, (part.sensor for part in _parts(settings, name))), None),
            no2_cell=node.no2_cell,
            constants=node.constants if node.no2_cell else {},
            beside=node.beside,
            near=node.near,
        )
        for name, node in settings.nodes.items()
    }


def _parts(settings: Settings, name: str) -> list[NodeSettings]:
    return [node for node in settings.nodes.values() if node.part_of == name]


def switch_rules(settings: Settings) -> SwitchRules:
    return SwitchRules(settings.residual_limit, settings.outlier_share, settings.outlier_quantile)


def named_pm_sensors(ports: Mapping[str, Sequence[Port]]) -> dict[str, PmSensor]:
    """By node, as far as the formats and the messages of its ports have shown."""
    return {node: sensor for node, its in ports.items() for port in its if (sensor := port.decoder.pm_sensor)}
