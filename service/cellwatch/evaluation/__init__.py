"""The backtest: train on the first part of some records, and see what each detector finds in the rest."""
