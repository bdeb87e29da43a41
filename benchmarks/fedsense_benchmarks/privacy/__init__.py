"""What privacy costs, and what attacks can still recover."""
