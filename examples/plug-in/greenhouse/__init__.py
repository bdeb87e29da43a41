"""An operator's own model, loss and reader, for forecasting the temperature in greenhouses."""
