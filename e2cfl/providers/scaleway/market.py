"""Where a server can be rented, and for how much."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from e2cfl.errors import ProviderError, suggest
from e2cfl.providers.scaleway.api import Api, every
from e2cfl.providers.scaleway.failures import Refused
from e2cfl.providers.scaleway.prices import UNKNOWN, Price, billed_by, highest
from e2cfl.providers.scaleway.settings import ZONES, ServerSpec, is_uuid
from e2cfl.system.parallel import try_each

_UNITS_AN_HOUR = {"second": 3600, "minute": 60, "hour": 1}


class NotSold(ProviderError):
    """No zone has this type with this image."""


@dataclass(frozen=True)
class Placement:
    zone: str
    image_id: str
    stock: str
    """available, scarce or shortage."""
    price: Price  # of the bare server


class Market:
    """Remembers what it reads, so it serves one quote or one creation."""

    def __init__(self, api: Api, zones: Sequence[str]) -> None:
        self._api = api
        self._zones = zones
        self._stocks: dict[str, dict[str, Any]] = {}
        self._products: dict[str, list[Any]] = {}

    def placements(self, build: ServerSpec) -> list[Placement]:
        """List the zones in the user's order, but with those that report a shortage last."""
        selling = [zone for zone in self._zones if build.type in self._stock(zone)]
        if not selling:
            raise NotSold(f"{build.type} is not sold in {', '.join(self._zones)}", self._instead(build.type))
        placements = [
            Placement(
                zone, image, str(self._stock(zone)[build.type].availability), self._price(zone, build.type)
            )
            for zone in selling
            if (image := self._image(zone, build))
        ]
        if not placements:
            message = f"there is no image {build.image} for {build.type} in {', '.join(selling)}"
            raise NotSold(message, "`scw marketplace image list` shows the labels")
        return sorted(placements, key=lambda placement: placement.stock == "shortage")

    def stock_report(self, commercial_type: str) -> str:
        """Name the zones that have the type now, whether or not the scenario lists them."""
        zones = list(dict.fromkeys([*self._zones, *ZONES]))
        try_each(self._stock, zones)
        stocked = [
            zone
            for zone in zones
            if (stock := self._stocks.get(zone, {}).get(commercial_type)) and stock.availability != "shortage"
        ]
        return f"Scaleway reports stock of {commercial_type} in {', '.join(stocked) or 'no zone'}"

    def _instead(self, commercial_type: str) -> str:
        report = self.stock_report(commercial_type)
        if any(commercial_type in stock for stock in self._stocks.values()):
            return f"choose another 'zone': {report}"
        known = sorted({name for stock in self._stocks.values() for name in stock})
        return f"choose another type: {suggest(commercial_type, known, 'Types')}"

    def _stock(self, zone: str) -> dict[str, Any]:
        if zone not in self._stocks:
            listing = self._api.instance.get_server_types_availability
            self._stocks[zone] = dict(every(listing, "servers", zone=zone))
        return self._stocks[zone]

    def _image(self, zone: str, build: ServerSpec) -> str | None:
        try:
            if is_uuid(build.image):
                return str(self._api.instance.get_image(zone=zone, image_id=build.image).image.id)
            listing = self._api.marketplace.list_local_images
            images = every(listing, "local_images", zone=zone, image_label=build.image, type_="instance_sbs")
        except Refused as error:
            if error.status == 404:
                return None
            raise
        # A label has an image for each processor architecture.
        return next((image.id for image in images if build.type in image.compatible_commercial_types), None)

    def _price(self, zone: str, commercial_type: str) -> Price:
        if zone not in self._products:
            self._products[zone] = []
            # The catalogue is an alpha API; renting must not depend on it.
            with suppress(ProviderError):
                listing = self._api.catalog.list_public_catalog_products
                self._products[zone] = every(listing, "products", zone=zone, product_types=["instance"])
        prices = [_price_of(each) for each in self._products[zone] if each.product == commercial_type]
        if known := [price for price in prices if price != UNKNOWN]:
            return highest(known)
        types = dict(every(self._api.instance.list_servers_types, "servers", zone=zone))
        # This list does not say how time is counted, and whole hours are the dearer guess.
        return billed_by("hour", getattr(types.get(commercial_type), "hourly_price", None))


def _price_of(product: Any) -> Price:
    """The price is unknown unless it is in euros for a length of time."""
    money, measure = product.price and product.price.retail_price, product.unit_of_measure
    if not (money and measure and money.currency_code == "EUR"):
        return UNKNOWN
    each_hour = _UNITS_AN_HOUR.get(str(measure.unit), 0) / (int(measure.size) or 1)
    return billed_by(str(measure.unit), round((int(money.units) + int(money.nanos) / 1e9) * each_hour, 6))
