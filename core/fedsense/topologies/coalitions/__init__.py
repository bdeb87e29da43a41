"""No centre: microgrids form coalitions, and train with their neighbours."""
