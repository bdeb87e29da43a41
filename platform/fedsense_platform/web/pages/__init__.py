"""The pages: public ones, the explorer and the operators' dashboard."""
