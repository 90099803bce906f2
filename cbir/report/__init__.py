"""Showing results: HTML pages, contact sheets, pictures in the terminal and plots."""
