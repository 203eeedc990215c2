"""Readers of other tools' networks. A front end runs no hardware."""
