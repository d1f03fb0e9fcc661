"""Names as instruments, agencies and firmwares write them."""

import pytest

from firmware_bridge.vocabulary.quantities import Rank, recognise
from firmware_bridge.vocabulary.units import conversion, unit_stated

NAMES = {
    "pm1": ["PM1.0", "pm01", "pm__1_0__m", "particulate_matter_10m_concentration", "PM1,0"],
    "pm25": [
        "PM2,5",
        "pm02",
        "pm2_5MassConc[ug/m3]",
        "Daily Mean PM2.5 Concentration",
        "PM2.5 - Local Conditions",
        "PM-2.5 MC",
        "particulate_matter__2_5__m_concentration",
        "sensor.porch_pm2_5",
        "env.pm25",
        "sensor.esp32_air_filter_pm2_5",
        "Unit 1 PM2.5",
        "PM<sub>2.5</sub> particulate matter (Hourly measured)",
        "PM2.5 BAM (ug/m3)",
    ],
    "pm10": ["PM 10", "pm_10_0", "Feinstaub (PM₁₀)", "particulate_matter_100m_concentration", "PM10 Total 0-10um STP"],
    "pm25_raw": ["SDS_P2", "SPS30.PM2_5", "PM2.5 (μg/m³) raw"],
    "pm25_cf1": ["pm02Standard", "pm2.5_cf_1_a"],
    "pm25_atm": ["PM2.5_CF_ATM_ug/m3", "pm25_env"],
    "pm25_atm_b": ["pm2_5_atm_b"],
    "no2": ["Stickstoffdioxid (NO₂)", "Dioxyde d'azote", "NO2_ppb"],
    "no2_we_mv": ["no2op1(mV)", "NO2 WE (V)"],
    "no": ["NO", "no_ppb"],
    "temp_c": ["current_temp_f", "SHT3X-0x44.Temperature", "AT(C)", "Température", "Temp\ufffdrature", "atmp"],
    "rh_pct": ["relHumidity[%]", "Luftfeuchtigkeit", "rhum", "humidity_dht", "Humedad relativa", "HR (%)"],
    "co2_ppm": ["rco2", "SCD40.CarbonDioxide"],
}
OTHER_THINGS = [
    "current_dewpoint_f",
    "cpu_temp",
    "device_temperature",
    "PM2.5 unit",
    "PM0.1",
    "ESP32.Temperature",
    "internal_temperature",
    "soil_humidity",
    "BME280.SeaPressure",
    "pm2.5_aqi",
    "pm02Count",
    "SPS30.NCPM2_5",
    "Volatile PM2.5 (Hourly measured)",
    "Nitrogen oxides as nitrogen dioxide",
    "Daily Max 1-hour NO2 Concentration",
    "PM2.5/PM10",
    "P2",
    "T",
    "No.",
    "Station No",
    "path",
    "coat",
    "attempt",
]


@pytest.mark.parametrize(("field", "name"), [(field, name) for field, names in NAMES.items() for name in names])
def test_a_name_gives_its_field_in_any_letter_case(field, name):
    for spelt in (name, name.upper(), name.lower()):
        term = recognise(spelt)
        assert term.field == field
        assert term.rank > Rank.MENTIONED


@pytest.mark.parametrize("name", OTHER_THINGS)
def test_another_quantity_is_not_mistaken(name):
    assert recognise(name) is None


@pytest.mark.parametrize("name", ["pm25_1", "PM2.5 24h (ug/m3)", "PT08.S4(NO2)", "PM2.5 (ng/m3)", "no2_mv"])
def test_a_doubtful_name_is_only_a_mention(name):
    assert recognise(name).rank == Rank.MENTIONED


@pytest.mark.parametrize(
    ("field", "name", "unit"),
    [
        ("pm25", "Conc (mg/m3)", "mg/m³"),
        ("pm25", "conc_mg_m3", "mg/m³"),
        ("pm25", "Value [Micrograms/cubic meter (LC)]", "µg/m³"),
        ("temp_c", "Out (°F)", "°F"),
        ("temp_c", "outside_degF", "°F"),
        ("no2", "Analyser ppb", "ppb"),
        ("no2", "NO2 (0.1 ppm)", None),
        ("pm25", "Conc (ng/m3)", None),
    ],
)
def test_the_unit_in_any_name_is_found(field, name, unit):
    found = conversion(field, unit_stated(name, field))
    assert (found and found.name) == unit
