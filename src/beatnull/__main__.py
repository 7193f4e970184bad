"""``python -m beatnull`` is the ``beatnull`` command."""

from beatnull.cli import main

if __name__ == "__main__":
    main()
