"""Virtual time: when each reply would come on the devices and links of a scenario."""
