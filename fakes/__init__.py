"""The provider side: fake hosts, and the simulated cache behind them."""
