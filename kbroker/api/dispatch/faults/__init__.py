"""Carries out injected faults. Start at `injection`; `real_events` is the table of what each error stands for."""
