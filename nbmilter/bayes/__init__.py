"""The models, smoothing and calibration. Arrays in, numbers out; nothing here knows of mail or SQL."""
