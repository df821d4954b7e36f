"""A localizer as graphs, traced from its torch code, so that prediction needs neither torch nor MONAI."""
