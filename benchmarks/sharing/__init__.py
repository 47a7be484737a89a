"""How well shares hold on the simulated GPU, by the device's own account of time used."""
