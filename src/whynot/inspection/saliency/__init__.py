"""Saliency maps: which patches of the panorama and the map an estimate or a choice depends on. Start with `scoring`."""
