"""The console in real browsers. As a package, its tests can share one Chromium and close it before any other test."""
