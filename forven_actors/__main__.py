"""`python -m forven_actors`: the `forven` command, for where scripts are not on the path."""

from forven_actors.cli.main import main

if __name__ == "__main__":
    main()
