"""What the settings say to the core."""

from gateway.config.settings import Settings
from models.deployment import NodeProfile
from models.switch import SwitchRules


def profiles(settings: Settings) -> dict[str, NodeProfile]:
    return {
        name: NodeProfile(
            site=node.site,
            no2_cell=node.no2_cell,
            constants=node.constants if node.no2_cell else {},
            beside=node.beside,
            near=node.near,
        )
        for name, node in settings.nodes.items()
    }


def switch_rules(settings: Settings) -> SwitchRules:
    return SwitchRules(settings.residual_limit, settings.outlier_share, settings.outlier_quantile)
