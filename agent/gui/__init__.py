"""The tray icon and the owner's window. They show the agent's latest `Status`, and store nothing."""
