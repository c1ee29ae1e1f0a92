"""An invented study to try the app on."""
