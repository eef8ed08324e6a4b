"""The book build: executing notebooks, drawing their charts, and publishing. Internal."""
