"""The parts put together for people: ports, evaluation, bring-up, reports and the CLI."""
