"""From a boxed arm to a calibrated one: finding, checking, calibrating and moving it by hand."""
